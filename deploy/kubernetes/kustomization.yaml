# The orders sample, scaled from zero by KEDA. See docs/autoscaling.md.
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
  - name: taskhub-tls # remove this entry if something else, such as cert-manager, keeps the secret
    type: kubernetes.io/tls
    files: [tls/tls.crt, tls/tls.key, tls/ca.crt] # from make-certificate.sh
    options: {disableNameSuffixHash: true} # so that a renewal replaces no pod, and KEDA finds the secret
