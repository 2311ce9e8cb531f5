# Each rule is a query, then one comparison with a number: `benchmarks.monitoring` relies on that.
groups:
  - name: lapsight
    rules:
      # A stopped container leaves DNS, and then its `up` is missing instead of 0.
      - alert: LapsightApiDown
        expr: (sum(up{job="lapsight-api"}) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API process answers. See `docker compose logs api`.

      - alert: LapsightWorkersDown
        expr: (sum(up{job="lapsight-worker"}) or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers, so videos wait. See `docker compose logs worker`.

      - alert: LapsightServerErrors
        expr: sum(increase(lapsight_errors_total{kind="server"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A request failed inside Lapsight. The API's log has the cause.

      - alert: LapsightOverloaded
        expr: sum(rate(lapsight_errors_total{kind="overload"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests get 503. If /readyz fails, check the database; if not, add capacity.

      - alert: LapsightAccessRefused
        expr: sum(increase(lapsight_errors_total{kind="access"}[10m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Many requests have a wrong key. The API's log has their addresses.

      - alert: LapsightFramesSlow
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(lapsight_request_seconds_bucket{route="/v1/frames/analyze"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One frame in a hundred takes over half a second. The dashboard shows the stage.

      - alert: LapsightJobsWaiting
        expr: max(lapsight_job_oldest_queued_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A video has been queued for over an hour. Add workers.

      - alert: LapsightJobsFailing
        expr: sum(increase(lapsight_jobs_finished_total{outcome="failed"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: Several videos failed within an hour. Each job's `error` names its cause.

      - alert: LapsightWorkersDying
        expr: sum(increase(lapsight_job_takeovers_total[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying in the middle of jobs. Check their memory and their logs.
