# For `promtool test rules`. In each case `bad` has the trouble and `good` comes close to it.
rule_files:
  - ../../deploy/monitoring/alerts.yaml

tests:
  - name: a server that is down, and not one that missed a scrape
    interval: 1m
    input_series:
      - { series: 'up{job="opserve", instance="bad"}', values: 1 0x5 }
      - { series: 'up{job="opserve", instance="good"}', values: 1 1 1 1 0 1 }
    alert_rule_test:
      - alertname: OpserveDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: opserve, instance: bad }
            exp_annotations:
              summary: bad cannot be scraped.
              description: The server is down, or Prometheus lacks its API key.

  - name: no server at all
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing", alertname!="OpserveDown"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertstate="firing", alertname="OpserveDown"})
        eval_time: 3m
        exp_samples: [{ labels: '{job="opserve"}', value: 1 }]

  - name: three restarts, and not one
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="opserve", instance="bad"}', values: 0 0 100 100 200 300 }
      - { series: 'process_start_time_seconds{job="opserve", instance="good"}', values: 0 0 100x3 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="OpserveRestarting", instance="bad"}', value: 1 }]

  - name: the first internal error and a later one, and not an old one
    interval: 1m
    input_series:
      - { series: 'opserve_errors_total{instance="first", operator="quantize", code="internal"}', values: _x18 1x2 }
      - { series: 'opserve_errors_total{instance="later", operator="quantize", code="internal"}', values: 1x17 2x2 }
      - { series: 'opserve_errors_total{instance="good", operator="quantize", code="internal"}', values: 1x20 }
      - { series: 'opserve_errors_total{instance="good", operator="quantize", code="invalid"}', values: 0+9x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="OpserveInternalErrors", instance="first"}', value: 1 }
          - { labels: '{alertname="OpserveInternalErrors", instance="later"}', value: 1 }

  - name: overload, and not a wrong key
    interval: 1m
    input_series:
      - { series: 'opserve_requests_total{instance="bad"}', values: 0+100x15 }
      - { series: 'opserve_refusals_total{instance="bad", reason="overloaded"}', values: 0+3x15 }
      - { series: 'opserve_refusals_total{instance="bad", reason="deadline_exceeded"}', values: 0+3x15 }
      - { series: 'opserve_requests_total{instance="good"}', values: 0+100x15 }
      - { series: 'opserve_refusals_total{instance="good", reason="overloaded"}', values: 0+4x15 }
      - { series: 'opserve_refusals_total{instance="good", reason="unauthorized"}', values: 0+50x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="OpserveOverloaded", instance="bad"}', value: 1 }]

  - name: twenty slow requests in 1000, and not five
    interval: 1m
    input_series:
      - { series: 'opserve_request_duration_seconds_bucket{instance="bad", le="1"}', values: 0+980x20 }
      - { series: 'opserve_request_duration_seconds_bucket{instance="bad", le="2.5"}', values: 0+1000x20 }
      - { series: 'opserve_request_duration_seconds_bucket{instance="bad", le="+Inf"}', values: 0+1000x20 }
      - { series: 'opserve_request_duration_seconds_bucket{instance="good", le="1"}', values: 0+995x20 }
      - { series: 'opserve_request_duration_seconds_bucket{instance="good", le="2.5"}', values: 0+1000x20 }
      - { series: 'opserve_request_duration_seconds_bucket{instance="good", le="+Inf"}', values: 0+1000x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="OpserveSlow", instance="bad"}', value: 1 }]

  - name: a GPU that keeps failing, and not one that failed once
    interval: 1m
    input_series:
      - { series: 'opserve_fallbacks_total{instance="bad"}', values: 0+1x20 }
      - { series: 'opserve_fallbacks_total{instance="good"}', values: 0x14 1x5 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="OpserveGpuFailing", instance="bad"}', value: 1 }]

  - name: kept tensors that are lost, and not plans
    interval: 1m
    input_series:
      - { series: 'opserve_cache_hits_total{instance="bad", cache="tensors"}', values: 0+100x20 }
      - { series: 'opserve_cache_misses_total{instance="bad", cache="tensors"}', values: 0+30x20 }
      - { series: 'opserve_cache_hits_total{instance="good", cache="tensors"}', values: 0+100x20 }
      - { series: 'opserve_cache_misses_total{instance="good", cache="tensors"}', values: 0+20x20 }
      - { series: 'opserve_cache_hits_total{instance="good", cache="plans"}', values: 0x20 }
      - { series: 'opserve_cache_misses_total{instance="good", cache="plans"}', values: 0+100x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="OpserveLosingKeptTensors", instance="bad"}', value: 1 }]

  - name: a broken model, and not a sound one
    interval: 1m
    input_series:
      - { series: 'opserve_model_ready{instance="bad", model="faces"}', values: 0x3 }
      - { series: 'opserve_model_ready{instance="good", model="faces"}', values: 1x3 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{ labels: '{alertname="OpserveModelBroken", instance="bad"}', value: 1 }]

  - name: a model whose new file is broken, and not one that was mended
    interval: 1m
    input_series:
      - { series: 'opserve_model_stale{instance="bad", model="yolo"}', values: 0 1 1 1 }
      - { series: 'opserve_model_stale{instance="good", model="yolo"}', values: 0 1 1 0 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="OpserveModelStale", instance="bad"}', value: 1 }]

  - name: a key file that is gone, and not one that was being replaced
    interval: 1m
    input_series:
      - { series: 'opserve_fault{instance="bad", part="key_file"}', values: 0 1 1 1 }
      - { series: 'opserve_fault{instance="good", part="key_file"}', values: 0 0 0 1 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="OpserveMisconfigured", instance="bad"}', value: 1 }]

  - name: a GPU that was wrong once
    interval: 1m
    input_series:
      - { series: 'opserve_gpu_mismatches_total{instance="bad"}', values: 0 1x30 }
      - { series: 'opserve_gpu_mismatches_total{instance="good"}', values: 0x31 }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="OpserveGpuWrong", instance="bad"}', value: 1 }]
