package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

const (
	ownersTopic, depositsTopic, feesTopic = "bank.owners", "bank.deposits", "bank.fees"

	owners = 500
)

type owner struct{ Name, Region string }

type account struct{ owner, balance, deposits int64 }

// A bank makes seeded events, and works out with plain maps what the views must hold.
type bank struct {
	random  *rand.Rand
	writers map[string]*schema.Writer
	made    int

	owners   map[int64]owner
	accounts map[int64]*account
	fees     map[int64]int64
}

func newBank(t *testing.T, registry *schema.Registry, seed uint64) *bank {
	t.Helper()
	b := &bank{
		random: rand.New(rand.NewPCG(seed, 1)), writers: map[string]*schema.Writer{},
		owners: map[int64]owner{}, accounts: map[int64]*account{}, fees: map[int64]int64{},
	}
	for name, record := range map[string][4]string{
		"Owner":     {ownersTopic, "name", "region", "string"},
		"Assigned":  {depositsTopic, "account", "owner", "int"},
		"Deposited": {depositsTopic, "account", "amount", "int"},
		"Charged":   {feesTopic, "account", "amount", "int"},
	} {
		writer, err := registry.Register(t.Context(), record[0]+"-"+name, fmt.Sprintf(
			`{"type": "record", "name": %q, "fields": [{"name": %q, "type": %[4]q}, {"name": %[3]q, "type": %[4]q}]}`, name, record[1], record[2], record[3]))
		require.NoError(t, err)
		b.writers[name] = writer
	}
	return b
}

// next returns an event, or the same one twice.
func (b *bank) next() ([]kafka.Record, error) {
	b.made++
	// New accounts keep coming, and few are touched again for long, so a wrong row stays wrong.
	id, amount, ownerID := int64(b.made/40)+b.random.Int64N(200), 1+b.random.Int64N(1000), 1+b.random.Int64N(owners)
	r := kafka.Record{Topic: depositsTopic, Key: strconv.AppendInt(nil, id, 10), Headers: []kafka.Header{{Key: "id", Value: []byte(strconv.Itoa(b.made))}}}
	open := func() *account {
		b.accounts[id] = cmp.Or(b.accounts[id], &account{})
		return b.accounts[id]
	}
	var err error
	switch kind := b.random.IntN(1000); {
	case kind < 1:
		delete(b.owners, ownerID)
		return []kafka.Record{{Topic: ownersTopic, Key: strconv.AppendInt(nil, ownerID, 10)}}, nil
	case kind < 6:
		b.owners[ownerID] = owner{"Owner " + strconv.Itoa(b.made), "region " + strconv.Itoa(b.random.IntN(7))}
		r = kafka.Record{Topic: ownersTopic, Key: strconv.AppendInt(nil, ownerID, 10)}
		r.Value, err = b.writers["Owner"].Encode(b.owners[ownerID])
	case kind < 300:
		b.fees[id] += amount
		r = kafka.Record{Topic: feesTopic, Key: r.Headers[0].Value}
		r.Value, err = b.writers["Charged"].Encode(struct{ Account, Amount int64 }{id, amount})
	case kind < 400:
		open().owner = ownerID
		r.Value, err = b.writers["Assigned"].Encode(struct{ Account, Owner int64 }{id, ownerID})
	default:
		open().balance += amount
		open().deposits++
		if r.Value, err = b.writers["Deposited"].Encode(struct{ Account, Amount int64 }{id, amount}); kind > 980 {
			return []kafka.Record{r, r}, err
		}
	}
	return []kafka.Record{r}, err
}

func (b *bank) send(ctx context.Context, client *kafka.Client, n int) error {
	var records []kafka.Record
	for range n {
		next, err := b.next()
		if err != nil {
			return err
		}
		records = append(records, next...)
	}
	return client.Produce(ctx, records)
}

const rowsSQL = `
	SELECT format('account %s: %s, %s, %s, %s', id, owner_name, balance, deposits, fees) FROM bank.accounts
	UNION ALL SELECT format('owner %s: %s', id, wealth) FROM bank.owners
	UNION ALL SELECT format('%s: %s', region, balance) FROM bank.regions`

// rows is what rowsSQL must give, sorted.
func (b *bank) rows() (rows []string) {
	wealth, regions := map[int64]int64{}, map[string]int64{}
	for id, a := range b.accounts {
		rows = append(rows, fmt.Sprintf("account %d: %s, %d, %d, %d", id, b.owners[a.owner].Name, a.balance, a.deposits, b.fees[id]))
		wealth[a.owner] += a.balance
		regions[b.owners[a.owner].Region] += a.balance
	}
	for id := range b.owners {
		rows = append(rows, fmt.Sprintf("owner %d: %d", id, wealth[id]))
	}
	for region, balance := range regions {
		rows = append(rows, fmt.Sprintf("%s: %d", region, balance))
	}
	slices.Sort(rows)
	return rows
}
