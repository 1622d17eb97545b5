# One server, and with `--profile monitoring` Prometheus and Grafana. See docs/deployment.md.
name: opserve

services:
  opserve:
    image: opserve:local
    build:
      context: ../..
    environment:
      OPSERVE_API_KEY: ${OPSERVE_API_KEY:?set it to a long random string}
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8000
    read_only: true
    tmpfs:
      - /tmp:size=64m
    volumes:
      - cache:/var/cache/opserve
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    # Past the server's own 25 s for requests in flight.
    stop_grace_period: 30s
    restart: unless-stopped
    # A line for each request would fill an SD card.
    logging:
      driver: local

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    secrets: [opserve-api-key]
    volumes:
      - ../monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    # No account, and so no default password: whoever reaches the port may look, and change nothing.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/opserve.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ../monitoring/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/opserve.yaml:ro
      - ../monitoring/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/opserve.yaml:ro
      - ../monitoring/grafana/dashboard.json:/etc/grafana/dashboards/opserve.json:ro
    restart: unless-stopped

secrets:
  opserve-api-key:
    environment: OPSERVE_API_KEY

volumes:
  cache:
  prometheus:
