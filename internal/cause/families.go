package cause

// The families of what the logs of a node show.
const (
	// EtcdMessage says why an etcd member is down.
	EtcdMessage Family = "etcd"
	// ServiceMessage says why any Talos service is down.
	ServiceMessage Family = "service"
	// ContainerMessage says why a control-plane pod or an add-on fails.
	ContainerMessage Family = "container"
	// ImageMessage is an error from pulling an image.
	ImageMessage Family = "image"

	DiskMessage         Family = "disk"
	FilesystemMessage   Family = "filesystem"
	MemoryMessage       Family = "memory"
	ContainerOOMMessage Family = "container_oom"
	StorageMessage      Family = "storage"
	NICMessage          Family = "nic"
	KernelMessage       Family = "kernel"

	VolumeMessage    Family = "volume"
	DNSMessage       Family = "dns"
	TimeMessage      Family = "time"
	DiscoveryMessage Family = "discovery"
	NetworkMessage   Family = "network"
	TaskMessage      Family = "task"

	// ClientMessage is an error of talosctl or kubectl.
	ClientMessage Family = "client"
)
