// Runs graphql-http's audit of the GraphQL over HTTP specification, and prints each result.
import { auditServer } from "graphql-http";

const results = await auditServer({ url: process.argv[2] });
console.log(JSON.stringify(results.map(({ name, status, ...rest }) => ({ name, status, reason: "reason" in rest ? rest.reason : "" }))));
