# What judging reads of Talos 1.12's static pods, in the shape of `talosctl get staticpods -o yaml`.
spec:
    apiVersion: v1
    kind: Pod
    metadata:
        name: kube-apiserver
        namespace: kube-system
        labels:
            app.kubernetes.io/component: control-plane
            app.kubernetes.io/managed-by: Talos
            app.kubernetes.io/name: kube-apiserver
            component: kube-apiserver
            k8s-app: kube-apiserver
            tier: control-plane
    spec:
        hostNetwork: true
        priorityClassName: system-cluster-critical
        containers: [{name: kube-apiserver, resources: {requests: {cpu: 200m, memory: 512Mi}}}]
---
spec:
    apiVersion: v1
    kind: Pod
    metadata:
        name: kube-controller-manager
        namespace: kube-system
        labels:
            app.kubernetes.io/component: control-plane
            app.kubernetes.io/managed-by: Talos
            app.kubernetes.io/name: kube-controller-manager
            component: kube-controller-manager
            k8s-app: kube-controller-manager
            tier: control-plane
    spec:
        hostNetwork: true
        priorityClassName: system-cluster-critical
        containers: [{name: kube-controller-manager, resources: {requests: {cpu: 50m, memory: 256Mi}}}]
---
spec:
    apiVersion: v1
    kind: Pod
    metadata:
        name: kube-scheduler
        namespace: kube-system
        labels:
            app.kubernetes.io/component: control-plane
            app.kubernetes.io/managed-by: Talos
            app.kubernetes.io/name: kube-scheduler
            component: kube-scheduler
            k8s-app: kube-scheduler
            tier: control-plane
    spec:
        hostNetwork: true
        priorityClassName: system-cluster-critical
        containers: [{name: kube-scheduler, resources: {requests: {cpu: 10m, memory: 64Mi}}}]
