# What `fleet` and `autoscaled` share. Both need the secret `opserve`; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: opserve
labels:
  - pairs:
      app.kubernetes.io/name: opserve
    includeSelectors: true
resources:
  - namespace.yaml
  - workload.yaml
  - service.yaml
# Its name ends in a hash of its values, so a change of settings replaces the pods.
configMapGenerator:
  - name: opserve
    literals:
      - OPSERVE_API_KEY_FILE=/etc/opserve/keys
      # Time for every node to stop routing to a pod that is stopping.
      - OPSERVE_DRAIN_DELAY=5
