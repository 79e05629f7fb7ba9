# The released values that exclude some of most-values.yaml.
global:
  imageRegistry: kept-global.example
talos:
  serviceAccount:
    create: true # shows: apiVersion: talos.dev/v1alpha1
kubernetes:
  kubePrism: true # shows: --kube.server=https://127.0.0.1:7445
rbac:
  create: false # hides: kind: ClusterRole
serviceAccount:
  create: false # hides: apiVersion: v1\nkind: ServiceAccount
  name: kept-own-account
