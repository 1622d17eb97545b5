# Replicas behind one Service, as many as the load needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: opserve
resources:
  - ../base
  - autoscaler.yaml
  - disruption-budget.yaml
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/strategy
        value:
          rollingUpdate:
            maxUnavailable: 0
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - topologyKey: kubernetes.io/hostname
            maxSkew: 1
            whenUnsatisfiable: ScheduleAnyway
            labelSelector:
              matchLabels:
                app.kubernetes.io/name: opserve
