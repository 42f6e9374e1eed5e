# One learner and two servers, whose only storage is a bucket. See docs/scaling.md.
# Set the image, the topic and the bucket. The secret `stream-learn` holds STREAM_LEARN_TOKEN for the servers,
# AWS_REGION, and unless the pods have a role, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  replicas: 1
  strategy: { type: Recreate } # a second learner would take the run over from the first
  selector:
    matchLabels: { app: learner }
  template:
    metadata:
      labels: { app: learner }
    spec:
      terminationGracePeriodSeconds: 60 # for the last snapshot
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: learner
          image: stream-learn:0.3.0
          args: [stream-learn, learn, "kafka://kafka:9092/demand", --out, "s3://models/demand",
                 --metrics-port, "9100", --metrics-host, 0.0.0.0]
          envFrom: [{ secretRef: { name: stream-learn } }]
          ports: [{ name: metrics, containerPort: 9100 }]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          resources:
            requests: { cpu: "1", memory: 600Mi }
            limits: { memory: 2Gi }
          # It waits out an outage of Kafka or S3 by itself, so /health must not restart it.
          readinessProbe:
            httpGet: { path: /health, port: metrics }
          livenessProbe:
            httpGet: { path: /metrics, port: metrics }
            initialDelaySeconds: 60
            timeoutSeconds: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 2
  selector:
    matchLabels: { app: server }
  template:
    metadata:
      labels: { app: server }
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: server
          image: stream-learn:0.3.0
          args: [stream-learn, serve, "s3://models/demand", --host, 0.0.0.0, --port, "8080"]
          envFrom: [{ secretRef: { name: stream-learn } }] # without STREAM_LEARN_TOKEN it refuses to start
          ports: [{ name: http, containerPort: 8080 }]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          resources:
            requests: { cpu: 500m, memory: 400Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            httpGet: { path: /health, port: http }
          livenessProbe:
            tcpSocket: { port: http }
            initialDelaySeconds: 60
---
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: { app: server }
  ports: [{ port: 80, targetPort: http }]
