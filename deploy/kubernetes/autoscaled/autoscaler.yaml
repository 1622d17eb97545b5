apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: opserve
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: opserve
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Of the one core requested. Small requests all run on one thread, so a full server may use no more than that.
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
