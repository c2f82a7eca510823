apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "@STATE@/pki/super-admin.conf"}
mode: nftables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
# Zero leaves the machine's own settings alone.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
