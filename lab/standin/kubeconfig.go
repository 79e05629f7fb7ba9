package standin

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Kubeconfig sends a tar.gz of one file, as Talos does.
func (machineServer) Kubeconfig(_ *emptypb.Empty, stream machine.MachineService_KubeconfigServer) error {
	content := targetOf(stream.Context()).cluster.config.Kubeconfig
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	files := tar.NewWriter(compressed)
	err := files.WriteHeader(&tar.Header{Name: "kubeconfig", Size: int64(len(content)), Mode: 0o600})
	if err == nil {
		_, err = files.Write(content)
	}
	if err := errors.Join(err, files.Close(), compressed.Close()); err != nil {
		return err
	}
	return stream.Send(&common.Data{Bytes: data.Bytes()})
}
