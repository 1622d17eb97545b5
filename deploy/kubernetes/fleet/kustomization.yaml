# A server on every node, which answers that node's pods alone: frames never cross the network.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target:
      kind: Deployment
    patch: |
      - op: replace
        path: /kind
        value: DaemonSet
      # No other node stands in, so the new pod must be ready before the old one stops.
      - op: add
        path: /spec/updateStrategy
        value:
          rollingUpdate:
            maxSurge: 10%
            maxUnavailable: 0
      # Small requests leave a board room for both of those pods. The limit lets one use four cores.
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value:
          requests:
            cpu: 250m
            memory: 256Mi
          limits:
            cpu: "4"
            memory: 1Gi
  - target:
      kind: Service
    patch: |
      - op: add
        path: /spec/internalTrafficPolicy
        value: Local
