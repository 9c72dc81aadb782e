package mysqlstore

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	poolSize       = 8
	connectTimeout = 5 * time.Second
	// connectionLife lets a pool follow an address that has moved to another server.
	connectionLife = 5 * time.Minute
)

var errBadURL = errors.New("mysqlstore: the URL is not valid (it is not shown, since it may hold a password); " +
	"want mysql://USER:PASSWORD@HOST:PORT/DATABASE?SETTINGS, with a database, no tcp(...), and any @ / ? # % or space in a part percent-encoded")

// OpenDB makes a pool for mysql://user:password@host:port/database, and no connection
// yet. The settings after a ? are those of go-sql-driver/mysql, such as tls=true or
// parseTime=true, and pool_max_conns, which defaults to 8. A missing password is taken from MYSQL_PWD.
func OpenDB(address string) (*sql.DB, error) {
	cfg, size, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("mysqlstore: %w", err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxLifetime(connectionLife)
	return db, nil
}

// parseURL refuses one in which a password could be mistaken for a host, a database
// or a setting, since later errors name those.
func parseURL(address string) (cfg *mysql.Config, size int, err error) {
	rest, isMySQL := strings.CutPrefix(address, "mysql://")
	u, err := url.Parse(address)
	if at := strings.LastIndexByte(rest, '@'); !isMySQL || err != nil || at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, 0, errBadURL
	}
	settings, err := url.ParseQuery(u.RawQuery)
	if err != nil || u.Hostname() == "" || len(u.Path) < 2 || settings.Has("password") || settings.Has("strict") { // on which the driver panics
		return nil, 0, errBadURL
	}
	if size, err = strconv.Atoi(cmp.Or(settings.Get("pool_max_conns"), strconv.Itoa(poolSize))); err != nil || size < 1 {
		return nil, 0, errors.New("mysqlstore: pool_max_conns must be a number from 1")
	}
	var passed []string // as they were written: the driver decodes only some
	for setting := range strings.SplitSeq(u.RawQuery, "&") {
		if !strings.HasPrefix(setting, "pool_max_conns=") {
			passed = append(passed, strings.ReplaceAll(setting, "/", "%2F"))
		}
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	if cfg, err = mysql.ParseDSN("tcp(" + host + ")/?" + strings.Join(passed, "&")); err != nil {
		return nil, 0, fmt.Errorf("mysqlstore: the URL's settings: %w", err)
	}
	cfg.User, cfg.DBName, cfg.Timeout, cfg.Logger = u.User.Username(), u.Path[1:], cmp.Or(cfg.Timeout, connectTimeout), debugLogger{}
	password, _ := u.User.Password()
	cfg.Passwd = cmp.Or(password, os.Getenv("MYSQL_PWD"))
	return cfg, size, nil
}

// debugLogger takes what the driver would print about a broken connection, beside returning an error.
type debugLogger struct{}

func (debugLogger) Print(v ...any) { slog.Debug("mysql: " + fmt.Sprint(v...)) }
