// Lists the tools and calls `hello` with the official TypeScript client: official_client.mjs (URL | COMMAND...)
// It prints the result as JSON, and fails if the client refuses anything.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, ...args] = process.argv.slice(2);
const transport = command.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(command))
  : new StdioClientTransport({ command, args, env: { ...process.env } });
// An answer that the client drops shows only as a timeout.
const options = { timeout: Number(process.env.TIMEOUT_MS ?? 60000) };
const client = new Client({ name: "official", version: "1" });
try {
  await client.connect(transport, options);
  await client.listTools({}, options);
  console.log(JSON.stringify(await client.callTool({ name: "hello", arguments: {} }, undefined, options)));
} finally {
  await client.close();
}
