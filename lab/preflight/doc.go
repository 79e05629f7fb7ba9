// Package preflight tests the preflight command on a Talos and a kubeadm cluster,
// and holds its verdict on a drain to the API server's own evictions.
package preflight
