package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// mode is how the servers are arranged.
type mode string

const (
	standalone mode = ""
	sentinel   mode = "sentinel"
	cluster    mode = "cluster"
)

// urlTarget is what a URL says.
type urlTarget struct {
	mode mode
	// data is how to talk to a server that holds queues.
	data *redis.Options
	// cluster is the same for a Cluster's client, and is nil in the other modes.
	cluster *redis.ClusterOptions
	// addrs are the Sentinels, or the Cluster nodes to ask for the others.
	addrs []string
	// master is the name under which the Sentinels know the primary.
	master                         string
	sentinelUser, sentinelPassword string
}

// errMalformed quotes nothing: in a URL that does not parse, any part may be the password.
var errMalformed = errors.New("the Redis URL is malformed; write it as redis://[user:password@]host:port[/db], " +
	"redis+sentinel://[user:password@]host:port,host:port/MASTER[/db] or redis+cluster://[user:password@]host:port,host:port, " +
	"and percent-encode any punctuation in a password")

// parseURL reads only what go-redis cannot: the mode in the scheme, a list of hosts,
// the primary's name, and the parameters for the Sentinels and the TLS name. It does
// not use redis.ParseFailoverURL, which gives the user before the @ to the Sentinels.
func parseURL(raw string) (*urlTarget, error) {
	scheme, rest, found := strings.Cut(raw, "://")
	if !found {
		return nil, errMalformed
	}
	scheme, arrangement, _ := strings.Cut(strings.ToLower(scheme), "+")
	t := &urlTarget{mode: mode(arrangement)}
	tcp := scheme == "redis" || scheme == "rediss"
	if known := tcp && (t.mode == sentinel || t.mode == cluster) || t.mode == standalone && (tcp || scheme == "unix"); !known {
		return nil, errors.New("the Redis URL's scheme must be redis, redis+sentinel or redis+cluster, one of these with rediss for TLS, or unix")
	}

	// Package url takes one host, so the list comes out first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := strings.Split(rest[start:end], ",")
	u, err := url.Parse(scheme + "://" + rest[:start] + hosts[0] + rest[end:])
	if err != nil || hasStrayPassword(u, rest[start:end]) {
		return nil, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformed
	}
	if t.mode != standalone {
		if err := t.setHosts(hosts); err != nil {
			return nil, err
		}
	} else if tcp && len(hosts) > 1 {
		return nil, errors.New("the Redis URL has several hosts, which needs redis+sentinel:// or redis+cluster://")
	}
	if err := t.setOptions(u, query); err != nil {
		return nil, fmt.Errorf("the Redis URL is invalid: %w", err)
	}
	return t, nil
}

// hasStrayPassword says whether a password has ended up in a part of the URL that an
// error might quote, through unescaped punctuation or a wrong separator, as in
// "/mymaster&sentinel_password=x".
func hasStrayPassword(u *url.URL, hosts string) bool {
	path := u.Path
	if u.Scheme == "unix" && u.Host == "" {
		path = ""
	}
	quotable := strings.ToLower(hosts + path + u.Query().Get("tls_server_name"))
	return u.Fragment != "" || strings.Contains(path+u.RawQuery, "@") || strings.Contains(quotable, "password=")
}

func (t *urlTarget) setHosts(hosts []string) error {
	defaultPort := "6379"
	if t.mode == sentinel {
		defaultPort = "26379"
	}
	for _, host := range hosts {
		u, err := url.Parse("//" + host)
		if err != nil || u.Hostname() == "" {
			return errMalformed
		}
		t.addrs = append(t.addrs, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)))
	}
	return nil
}

// setOptions takes out what is ours, and leaves the rest of the URL to go-redis.
func (t *urlTarget) setOptions(u *url.URL, query url.Values) error {
	hasPassword := strings.Contains(strings.ToLower(u.RawQuery), "password")
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	if t.mode == sentinel {
		t.sentinelUser, t.sentinelPassword = take("sentinel_username"), take("sentinel_password")
		master, db, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
		if master == "" {
			return errors.New("it lacks the name under which Sentinel knows the primary, as in redis+sentinel://host:26379/mymaster")
		}
		t.master, u.Path = master, "/"+db
	}
	var serverName string
	if u.Scheme == "rediss" {
		serverName = take("tls_server_name")
	}
	u.RawQuery = query.Encode()

	var err error
	switch t.data, err = redis.ParseURL(u.String()); {
	case err != nil && hasPassword:
		// An unescaped & turns the end of a password into a parameter's name.
		return errors.New("its database or one of its parameters is wrong; the only password parameter is sentinel_password, " +
			"for redis+sentinel://, and punctuation in it must be percent-encoded")
	case err != nil:
		return err
	case t.mode == cluster && t.data.DB != 0:
		return errors.New("a Cluster has only database 0; use a prefix to keep installations apart")
	case min(t.data.DialTimeout, t.data.ReadTimeout, t.data.WriteTimeout) < 0:
		return errors.New("a timeout must be above zero, or a lost server would hold its calls for ever")
	}
	if t.data.TLSConfig != nil {
		// If this is empty, each server is checked against the host that was dialed.
		t.data.TLSConfig.ServerName = serverName
	}
	if t.mode == cluster {
		// ParseURL has refused the parameters that would send calls to replicas. It has
		// also read these three, which ParseClusterURL does not know.
		for _, name := range []string{"db", "idle_timeout", "max_conn_age"} {
			query.Del(name)
		}
		u.RawQuery = query.Encode()
		if t.cluster, err = redis.ParseClusterURL(u.String()); err != nil {
			return err
		}
		t.cluster.ConnMaxIdleTime, t.cluster.ConnMaxLifetime = t.data.ConnMaxIdleTime, t.data.ConnMaxLifetime
	}
	return nil
}
