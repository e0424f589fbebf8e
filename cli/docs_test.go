package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/testenv"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// samples returns a page's code blocks of one language.
func samples(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

func TestTheReadmesDefinitionRunsOnTheShopAndItsQueryIsTheDemos(t *testing.T) {
	t.Parallel()
	assert.Equal(t, shop.Query, samples(t, "../README.md", "graphql")[0])

	c, url := newCluster(t), testenv.EmptyDatabaseURL(t)
	traffic, err := shop.NewTraffic(t.Context(), c.registry, shop.Options{})
	require.NoError(t, err)
	require.NoError(t, traffic.Send(t.Context(), c.client, 500))
	append(c.program, "DATABASE_URL="+url).succeeds(t, "", "run", "--until-caught-up", "--views", tempFile(t, "shop.yaml", samples(t, "../README.md", "yaml")[0]))
	var named int
	require.NoError(t, testenv.Open(t, url).QueryRow(t.Context(), `SELECT count(customer_name) FROM shop.orders WHERE status = 'paid'`).Scan(&named))
	assert.Positive(t, named)
}

func TestTheTutorialPrintsWhatItSays(t *testing.T) {
	t.Parallel()
	const page = "../docs/tutorial.md"
	steps, folder := samples(t, page, "sh"), t.TempDir()
	shell := func(script string, variables ...string) string {
		cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
		cmd.Dir, cmd.Env = folder, append(variables, "PATH="+filepath.Dir(testenv.Binary(t, "cmd/projector"))+":"+os.Getenv("PATH"))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	shell(steps[0])
	d := startDev(t, nil, "--views", filepath.Join(folder, "clinic.yaml"))
	output := shell(strings.ReplaceAll(strings.Join(steps[1:], ""), "http://127.0.0.1:8080", d.url), d.terminal...)
	for line := range strings.Lines(strings.Join(samples(t, page, "text"), "")) {
		_, rest, found := strings.Cut(output, strings.TrimSpace(line))
		require.True(t, found, "%s is not in:\n%s", line, output)
		output = rest
	}
	d.interrupt(t)
}

func TestEveryLinkInTheDocsLeadsToAFile(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../examples/*.md", "../bench/*.md"} {
		pages, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, pages)
		for _, page := range pages {
			for _, link := range regexp.MustCompile(`\]\(([^):#]*[./A-Z][^):#]*)[)#]`).FindAllStringSubmatch(read(t, page), -1) {
				_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
				assert.NoError(t, err, page)
			}
		}
	}
}
