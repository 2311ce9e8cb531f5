# promtool test rules docker/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="lapsight-api"}', values: 1x20}
      - {series: 'up{job="lapsight-worker"}', values: 1x20}
      - {series: 'lapsight_errors_total{kind="input"}', values: 0+50x20}
      - {series: 'lapsight_errors_total{kind="server"}', values: 0x20}
      - {series: lapsight_job_oldest_queued_seconds, values: 0+60x20}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 20m, exp_samples: []}

  - name: with no targets left and every count rising, all nine fire
    interval: 1m
    input_series:
      - {series: 'lapsight_errors_total{kind="server"}', values: 0x15 1x4}
      - {series: 'lapsight_errors_total{kind="overload"}', values: 0+60x20}
      - {series: 'lapsight_errors_total{kind="access"}', values: 0+60x20}
      - {series: 'lapsight_request_seconds_bucket{route="/v1/frames/analyze",le="1"}', values: 0+9x20}
      - {series: 'lapsight_request_seconds_bucket{route="/v1/frames/analyze",le="+Inf"}', values: 0+9x20}
      - {series: lapsight_job_oldest_queued_seconds, values: 3600+60x20}
      - {series: 'lapsight_jobs_finished_total{outcome="failed"}', values: 0+1x20}
      - {series: lapsight_job_takeovers_total, values: 0+1x20}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: [{value: 9}]}
