# The configuration that docker-compose.yml gives Prometheus.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/recording.yml
  - rules/alerts.yml

scrape_configs:
  - job_name: inorder
    static_configs:
      - targets: ["127.0.0.1:9464"]
