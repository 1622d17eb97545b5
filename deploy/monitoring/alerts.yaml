groups:
  - name: opserve
    rules:
      - alert: OpserveDown
        expr: up{job="opserve"} == 0 or absent(up{job="opserve"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.instance $labels.job }} cannot be scraped."
          description: The server is down, or Prometheus lacks its API key.

      - alert: OpserveRestarting
        expr: changes(process_start_time_seconds{job="opserve"}[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          description: If it is killed for memory, raise its limit or lower OPSERVE_MAX_BYTES_IN_FLIGHT.

      # The series begins at 1 with the first error, which `increase` alone would miss.
      - alert: OpserveInternalErrors
        expr: |
          sum by (instance, operator) (
            increase(opserve_errors_total{code="internal"}[10m]) > 0
            or (opserve_errors_total{code="internal"} unless opserve_errors_total{code="internal"} offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operator }} failed with status 500 on {{ $labels.instance }}."
          description: This is a bug in opserve. The log has the traceback.

      - alert: OpserveModelBroken
        expr: opserve_model_ready == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot serve the model {{ $labels.model }}."
          description: The log and GET /v1/models give the cause.

      - alert: OpserveModelStale
        expr: opserve_model_stale == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} still serves an old version of {{ $labels.model }}."
          description: Its new file cannot be served, and a restart would lose the old one. GET /v1/models gives the cause.

      - alert: OpserveMisconfigured
        expr: opserve_fault == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use its {{ $labels.part }}."
          description: Requests that need it get a 503. The log gives the cause.

      - alert: OpserveOverloaded
        expr: |
          sum by (instance) (rate(opserve_refusals_total{reason=~"overloaded|deadline_exceeded"}[5m]))
            / sum by (instance) (rate(opserve_requests_total[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} turns away {{ $value | humanizePercentage }} of its requests."
          description: Add replicas, or send less.

      - alert: OpserveSlow
        expr: |
          histogram_quantile(
            0.99, sum by (instance, operator, le) (rate(opserve_request_duration_seconds_bucket{operator!="none"}[5m]))
          ) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One in 100 {{ $labels.operator }} requests takes over a second on {{ $labels.instance }}."
          description: The time includes the queue and the transfers. Look at the queue's depth first.

      - alert: OpserveGpuFailing
        expr: increase(opserve_fallbacks_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The GPU of {{ $labels.instance }} keeps failing, and the CPU answers for it."
          description: Run `opserve doctor` there.

      - alert: OpserveGpuWrong
        expr: opserve_gpu_mismatches_total > 0
        labels:
          severity: warning
        annotations:
          summary: "The GPU of {{ $labels.instance }} gave wrong results in a trial, and is no longer used."
          description: Run `opserve compare` there to find the layer.

      - alert: OpserveLosingKeptTensors
        expr: |
          rate(opserve_cache_misses_total{cache="tensors"}[5m])
            > 0.25 * rate(opserve_cache_hits_total{cache="tensors"}[5m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Clients keep sending kept tensors to {{ $labels.instance }} again."
          description: Raise OPSERVE_MAX_KEPT_BYTES.
