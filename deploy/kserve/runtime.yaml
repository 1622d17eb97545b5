# Lets KServe serve ONNX and TFLite models with opserve. See docs/deployment.md.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  protocolVersions: [v2]
  # No format selects it by itself, so services that another runtime has keep it.
  supportedModelFormats:
    - name: onnx
      version: "1"
    - name: tflite
      version: "1"
  containers:
    - name: kserve-container
      image: opserve:local
      # Flags, since a Service named opserve would set the port's variable to a URL.
      args: [serve, --models=/mnt/models, --port=8080]
      ports:
        - containerPort: 8080
          protocol: TCP
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
      resources:
        requests:
          cpu: "1"
          memory: 1Gi
        limits:
          cpu: "2"
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities:
          drop: [ALL]
