apiVersion: apps/v1
kind: Deployment
metadata:
  name: opserve
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # The Service named opserve would set OPSERVE_PORT to a URL.
      enableServiceLinks: false
      # Past the drain delay and the server's own 25 s for requests in flight.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: opserve
          image: opserve:local
          envFrom:
            - configMapRef:
                name: opserve
          ports:
            - name: http
              containerPort: 8000
          # The server starts a thread for each core of the CPU limit.
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              cpu: "2"
              memory: 1Gi
          startupProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: keys
              mountPath: /etc/opserve
              readOnly: true
            - name: cache
              mountPath: /var/cache/opserve
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: keys
          secret:
            secretName: opserve
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
