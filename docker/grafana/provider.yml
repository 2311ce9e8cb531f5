apiVersion: 1
providers:
  - {name: lapsight, type: file, options: {path: /etc/grafana/dashboards}}
