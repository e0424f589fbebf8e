package main

import (
	"context"
	"net"
	"net/url"
	"time"
)

// delayed returns a URL that reaches the same database over a slow link, which lasts as long as ctx.
// Bytes are late by half of roundTrip each way, and do not wait for each other.
func delayed(ctx context.Context, databaseURL string, roundTrip time.Duration) (string, error) {
	address, err := url.Parse(databaseURL)
	if err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	database := address.Host
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(ctx, "tcp", database)
			if err != nil {
				_ = client.Close()
				continue
			}
			go forward(client, server, roundTrip/2)
			go forward(server, client, roundTrip/2)
		}
	}()
	address.Host = listener.Addr().String()
	return address.String(), nil
}

func forward(from, to net.Conn, delay time.Duration) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	underWay := make(chan packet, 4096)
	go func() {
		defer close(underWay)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			underWay <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.bytes) // The other direction sees a broken connection too, and closes from.
	}
}
