# The one pod that always runs. It tells KEDA how many workers the hub needs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scaler
spec:
  replicas: 1
  selector:
    matchLabels: {app: scaler}
  template:
    metadata:
      labels: {app: scaler}
    spec:
      initContainers:
        - name: create-hub # with no worker running, nothing else would
          image: taskhub
          args: [hub, create, --partitions=4]
          envFrom:
            - secretRef: {name: taskhub}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      containers:
        - name: scaler
          image: taskhub
          args:
            - scaler
            - --grpc=:4002
            - --http=:8081
            - --log-format=json
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          envFrom:
            - secretRef: {name: taskhub}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true} # with a subPath, a renewal would never arrive
          ports:
            - {name: grpc, containerPort: 4002}
            - {name: http, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes:
        - name: tls
          secret: {secretName: taskhub-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: scaler
spec:
  selector: {app: scaler}
  ports:
    - {name: grpc, port: 4002, targetPort: grpc}
    - {name: http, port: 8081, targetPort: http}
---
# A trigger that names this speaks TLS to the scaler, and trusts the authority that has signed its certificate.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: scaler
spec:
  secretTargetRef:
    - {parameter: caCert, name: taskhub-tls, key: ca.crt}
