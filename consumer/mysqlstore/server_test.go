package mysqlstore

import (
	"strings"
	"testing"
)

func TestOldServerIsRefused(t *testing.T) {
	for version, fits := range map[string]bool{
		"8.0.28": true, "8.4.3-cloud": true, "9.6.0": true, "10.6.4-MariaDB": true, "11.4.2-MariaDB-log": true,
		"5.7.44-log": false, "8.0.11": false, "10.5.27-MariaDB-0+deb11u1": false, "": false,
	} {
		if _, err := identify(version); (err == nil) != fits || err != nil && !strings.Contains(err.Error(), "needs MySQL 8") {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

func TestURL(t *testing.T) {
	cfg, size, err := parseURL("mysql://sh%40p:p%2Fw:d@[::1]/my%20shop?pool_max_conns=3&parseTime=true&loc=Europe/Paris&time_zone=%27UTC%27")
	if err != nil || cfg.User != "sh@p" || cfg.Passwd != "p/w:d" || cfg.Addr != "[::1]:3306" || cfg.DBName != "my shop" ||
		size != 3 || !cfg.ParseTime || cfg.Loc.String() != "Europe/Paris" || len(cfg.Params) != 1 || cfg.Params["time_zone"] != "'UTC'" {
		t.Errorf("got %+v, %d, %v", cfg, size, err)
	}
}

func FuzzURLKeepsItsPasswordOutOfErrors(f *testing.F) {
	for _, rest := range []string{"@h/db", "@h", "/x@h/db", "@tcp(h)/db", "@h/db?tls=maybe", "@h/db?pool_max_conns=0", "@h/db?strict=1", "%zz@h/db"} {
		f.Add(rest)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		if _, _, err := parseURL("mysql://u:hunter2" + rest); err != nil && strings.Contains(err.Error(), "hunter2") && !strings.Contains(rest, "hunter2") {
			t.Error(err)
		}
	})
}
