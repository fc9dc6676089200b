# These workers run one activity, and so hold no partition.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shipments
spec: # KEDA sets the replicas
  selector:
    matchLabels: {app: shipments}
  template:
    metadata:
      labels: {app: shipments}
    spec:
      terminationGracePeriodSeconds: 60 # the drain, and then time to hand back what is left
      containers:
        - name: worker
          image: taskhub
          args:
            - worker
            - --samples=shipments
            - --max-activities=32
            - --drain=40s
            - --grpc=off
            - --http=:8080
            - --log-format=json
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          envFrom:
            - secretRef: {name: taskhub}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true} # with a subPath, a renewal would never arrive
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes:
        - name: tls
          secret: {secretName: taskhub-tls}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shipments
spec:
  scaleTargetRef: {name: shipments}
  minReplicaCount: 0
  maxReplicaCount: 4
  pollingInterval: 15
  cooldownPeriod: 120
  triggers:
    - type: external-push
      authenticationRef: {name: scaler}
      metadata:
        scalerAddress: scaler.taskhub.svc:4002
        tokenFromEnv: TASKHUB_TOKEN
        activities: CreateShipment
        activitiesOnly: "true"
        activitiesPerWorker: "32" # as --max-activities
