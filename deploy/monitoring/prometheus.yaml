# For the Compose profile. The alerts and the dashboard expect the job to be named opserve.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: opserve
    authorization:
      credentials_file: /run/secrets/opserve-api-key
    static_configs:
      - targets: ["opserve:8000"]
