// Subscribes with the graphql-ws or the graphql-sse client, and prints the first two results.
import * as sse from "graphql-sse";
import * as ws from "graphql-ws";
import WebSocket from "ws";

const [url, library, query, token] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const client =
  library === "graphql-ws"
    ? ws.createClient({ url: url.replace("http", "ws"), webSocketImpl: WebSocket, connectionParams: headers })
    : sse.createClient({ url, headers });

let left = 2;
for await (const result of client.iterate({ query })) {
  console.log(JSON.stringify(result));
  if (--left === 0) break;
}
await client.dispose();
