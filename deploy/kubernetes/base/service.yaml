apiVersion: v1
kind: Service
metadata:
  name: opserve
spec:
  ports:
    - name: http
      port: 8000
      targetPort: http
