# The orders sample, scaled from zero by KEDA. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: taskhub
resources: [namespace.yaml, scaler.yaml, orders.yaml, shipments.yaml]
images:
  - name: taskhub
    newName: taskhub # where your cluster can pull it
    newTag: local
secretGenerator:
  - name: taskhub
    envs: [secret.env] # a filled-in copy of secret.env.example
