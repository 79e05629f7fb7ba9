apiVersion: v2
name: talos-health-exporter
description: Finds the faults that leave a Talos or kubeadm cluster looking healthy.
type: application
# `make generate` copies both versions from the VERSION file.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
home: https://github.com/taloshealthexporter/talos-health-exporter
sources:
  - https://github.com/taloshealthexporter/talos-health-exporter
keywords: [talos, prometheus, exporter, etcd, cni]
annotations:
  artifacthub.io/license: Apache-2.0
