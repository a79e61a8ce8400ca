package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
)

// LookPath finds a program, also in the sbin folders, where Debian puts servers
// and which only root has in its PATH.
func LookPath(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err == nil {
		return path, nil
	}
	for _, dir := range []string{"/usr/sbin", "/usr/local/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", err
}

// Mosquitto prepares, in dir, a mosquitto that listens on port. The lines of
// config follow its listener line.
func Mosquitto(dir string, port *Port, config string) (*Process, error) {
	program, err := LookPath("mosquitto")
	if err != nil {
		return nil, err
	}
	// Started by root it would become another user, who cannot read dir.
	self, err := user.Current()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "mosquitto.conf")
	text := fmt.Sprintf("user %s\npersistence_location %s/\nset_tcp_nodelay true\nlistener %d %s\n%s\n",
		self.Username, dir, port.Number, loopback, config)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return nil, err
	}
	return &Process{
		Command: []string{program, "-c", path},
		Dir:     dir,
		LogPath: filepath.Join(dir, "mosquitto.log"),
		Listens: []string{port.Addr()},
	}, nil
}
