package monitor_test

import (
	"html"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

// sum adds up the series of a metric, of which there must be some.
func sum(t *testing.T, metrics, name string) (total float64) {
	t.Helper()
	series := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(metrics, -1)
	require.NotEmpty(t, series, name)
	for _, s := range series {
		value, err := strconv.ParseFloat(s[1], 64)
		require.NoError(t, err)
		total += value
	}
	return total
}

func TestMetricsGiveTheLagAndTheWorkersCounters(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	late := s.traffic.Next(25)
	for i := range late {
		late[i].Time = time.Now().Add(-time.Hour).UnixMilli()
	}
	require.NoError(t, s.env.Kafka.Produce(t.Context(), late))

	metrics := get(t, s.URL+"/metrics", http.StatusOK)
	assert.Equal(t, 25.0, sum(t, metrics, "viewfold_lag_events"))
	assert.GreaterOrEqual(t, sum(t, metrics, "viewfold_lag_seconds"), time.Hour.Seconds())
	assert.Zero(t, sum(t, metrics, "viewfold_stopped_partitions"))
	assert.Positive(t, sum(t, metrics, "viewfold_events_total"))
	assert.Contains(t, metrics, `viewfold_version_info{projection="shop",role="live",state="running",version="1"} 1`)
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Equal(t, "ok\n", get(t, s.URL+"/readyz", http.StatusOK))
}

func TestAStoppedPartitionShowsAsTextAndLeavesTheWorkerReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.sendBad(t, 1)
	require.Error(t, s.catchUp(t))

	page := get(t, s.URL, http.StatusOK)
	assert.Contains(t, page, "Needs attention")
	assert.Contains(t, page, "Stopped at orders.events:0:")
	assert.Contains(t, page, "projector skip")
	assert.Contains(t, page, html.EscapeString(markup))
	assert.NotContains(t, page, markup)
	assert.Equal(t, 1.0, sum(t, get(t, s.URL+"/metrics", http.StatusOK), "viewfold_stopped_partitions"))
	get(t, s.URL+"/readyz", http.StatusOK)
}

func TestDeadLettersShowPlacesAndCausesButNoRecords(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.shop.OnError = views.Park
	require.NoError(t, s.catchUp(t))
	s.sendBad(t, 30)
	require.NoError(t, s.catchUp(t))

	page := get(t, s.URL, http.StatusOK)
	assert.Contains(t, page, "the first 20 of 30")
	assert.Equal(t, 20, strings.Count(page, "<code>orders.events:0:"))
	assert.Contains(t, page, html.EscapeString(markup), "the cause that the others wait behind")
	assert.NotContains(t, page, "private")
	assert.Equal(t, 30.0, sum(t, get(t, s.URL+"/metrics", http.StatusOK), "viewfold_dead_letters"))
}

func TestTheDiagramLeadsFromTopicsThroughTablesToViews(t *testing.T) {
	t.Parallel()
	page := get(t, newSite(t, 1).URL, http.StatusOK)
	for class, n := range map[string]int{"box topic": 3, "box table": 4, "box view": 2, "root": 4 + 2, "joined": 3 + 1} {
		assert.Equal(t, n, strings.Count(page, `class="`+class+`"`), class)
	}
	assert.Contains(t, page, shop.CustomersTopic)
	assert.Contains(t, page, "No errors")
}

func TestABuildShowsItsProgressBesideTheLiveVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.shop.Tables[0].Columns = append(s.shop.Tables[0].Columns, views.Column{Name: "seen", Type: "bigint", From: "$offset"})
	require.NoError(t, versions.Deploy(t.Context(), s.env, []*views.Projection{s.shop}, false))

	page := get(t, s.URL, http.StatusOK)
	assert.Contains(t, page, "version 1 · live")
	assert.Contains(t, page, "Building version 2")
	assert.Contains(t, page, "0 of 300 events read")

	s.work(t)
	eventually(t, func(c *assert.CollectT) {
		page := get(c, s.URL, http.StatusOK)
		assert.Contains(c, page, "version 2 · live")
		assert.NotContains(c, page, "<progress")
	})
}

func TestASilentBrokerHidesOnlyTheLag(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.sendBad(t, 1)
	require.Error(t, s.catchUp(t))
	s.config.Kafka.Brokers = []string{silentServer(t)}
	_, server := watch(t, s.config)

	metrics := get(t, server.URL+"/metrics", http.StatusOK)
	assert.Equal(t, 1.0, sum(t, metrics, "viewfold_database_up"))
	assert.Equal(t, 1.0, sum(t, metrics, "viewfold_stopped_partitions"))
	assert.Zero(t, sum(t, metrics, "viewfold_lag_known"))
	assert.NotContains(t, metrics, "viewfold_lag_events")
	assert.Contains(t, get(t, server.URL, http.StatusOK), "The lag is not known")
	assert.Contains(t, get(t, server.URL+"/readyz", http.StatusServiceUnavailable), "kafka: no answer within")
	get(t, server.URL+"/healthz", http.StatusOK)
}

func TestASilentDatabaseIsReportedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.config.DatabaseURL = "postgres://app:hunter2@" + silentServer(t) + "/app"
	_, server := watch(t, s.config)

	ready, page := get(t, server.URL+"/readyz", http.StatusServiceUnavailable), get(t, server.URL, http.StatusOK)
	assert.Contains(t, ready, "database: no answer within")
	assert.Contains(t, page, "Cannot read the state from the database")
	assert.NotContains(t, ready+page, "hunter2")
	assert.Zero(t, sum(t, get(t, server.URL+"/metrics", http.StatusOK), "viewfold_database_up"))
}

func TestServersAreAskedOnlyOnRequestAndOnceForACrowd(t *testing.T) {
	t.Parallel()
	env, server := watch(t, newSite(t, 1).config)
	get(t, server.URL+"/healthz", http.StatusOK)
	get(t, server.URL+"/assets/page.css", http.StatusOK)
	require.Zero(t, env.DB.Stat().AcquireCount())

	const crowd = 50
	var requests sync.WaitGroup
	for range crowd {
		requests.Go(func() { assert.HTTPSuccess(t, server.Config.Handler.ServeHTTP, http.MethodGet, "/", nil) })
	}
	requests.Wait()
	assert.Less(t, env.DB.Stat().AcquireCount(), int64(crowd))
}

func TestThePageIsReadOnlyAndMayLoadNothingFromOutside(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	response, err := http.Post(s.URL, "text/plain", nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusMethodNotAllowed, response.StatusCode)
	assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotContains(t, response.Header.Get("Content-Security-Policy"), "unsafe")

	links := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(get(t, s.URL, http.StatusOK), -1)
	require.NotEmpty(t, links)
	for _, link := range links {
		get(t, s.URL+"/"+link[1], http.StatusOK)
	}
	get(t, s.URL+"/assets/", http.StatusNotFound)
}
