// Composes Viewfold with a small second subgraph under Apollo's gateway, and prints one answer.
import { ApolloGateway, IntrospectAndCompose } from "@apollo/gateway";
import { ApolloServer } from "@apollo/server";
import { ApolloServerPluginInlineTraceDisabled } from "@apollo/server/plugin/disabled";
import { startStandaloneServer } from "@apollo/server/standalone";
import { buildSubgraphSchema } from "@apollo/subgraph";
import { parse } from "graphql";

const [url, query] = process.argv.slice(2);
const typeDefs = parse(`
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.4", import: ["@key"])
  scalar BigInt
  type Query { basket: [Book]! }
  type Book @key(fields: "id") { id: BigInt!, delivery: String! }
`);
const resolvers = {
  Query: { basket: () => [{ id: "3" }, { id: "1" }] },
  Book: { delivery: (/** @type {{id: string}} */ book) => `in ${book.id} days` },
};
const store = new ApolloServer({
  schema: buildSubgraphSchema({ typeDefs, resolvers }),
  plugins: [ApolloServerPluginInlineTraceDisabled()],
});
const listening = await startStandaloneServer(store, { listen: { host: "127.0.0.1", port: 0 } });

const subgraphs = [
  { name: "viewfold", url },
  { name: "store", url: listening.url },
];
const gateway = new ApolloServer({
  gateway: new ApolloGateway({ supergraphSdl: new IntrospectAndCompose({ subgraphs }) }),
});
const { body } = await gateway.executeOperation({ query });
console.log(JSON.stringify(body.kind === "single" ? body.singleResult : body));
await gateway.stop();
await store.stop();
