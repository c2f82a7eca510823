apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "@STATE@/pki/ca.crt"}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: @OPEN_FILES@
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
clusterDNS: ["@ADDRESS@"]
clusterDomain: cluster.local
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
