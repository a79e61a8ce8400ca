package config

import (
	"os"
	"path/filepath"
	"runtime"
)

func (p problems) fillDataDir() {
	if p.config.DataDir != "" {
		// Whether it is writable depends on who runs the proxy, which need not be who checks.
		if info, err := os.Stat(string(p.config.DataDir)); err == nil && !info.IsDir() {
			p.Errorf("data_dir", "%s is a file, not a folder", p.config.DataDir)
		}
		return
	}
	p.config.DataDir = Path(stateDir(runtime.GOOS, os.Geteuid(), os.Getenv))
	if p.config.DataDir == "" {
		p.Errorf("data_dir", "must be set, as this user has no home folder to keep state in")
	}
}

// stateDir returns the system's folder for a service's state, or "" if there is none.
func stateDir(goos string, uid int, getenv func(string) string) string {
	below := func(variable string, folders ...string) string {
		if getenv(variable) == "" {
			return ""
		}
		return filepath.Join(getenv(variable), filepath.Join(folders...), "mqttwall")
	}
	switch systemd := filepath.SplitList(getenv("STATE_DIRECTORY")); {
	case len(systemd) > 0:
		return systemd[0]
	case goos == "windows":
		return below("LocalAppData")
	case goos == "darwin":
		return below("HOME", "Library", "Application Support")
	case filepath.IsAbs(getenv("XDG_STATE_HOME")):
		return below("XDG_STATE_HOME")
	case uid == 0:
		return "/var/lib/mqttwall"
	}
	return below("HOME", ".local", "state")
}
