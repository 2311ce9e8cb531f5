global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Docker's DNS gives one address for each replica.
scrape_configs:
  - job_name: lapsight-api
    dns_sd_configs: [{names: [api], type: A, port: 8000}]
  - job_name: lapsight-worker
    dns_sd_configs: [{names: [workers], type: A, port: 8001}]
