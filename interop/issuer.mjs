// A real OAuth issuer, oidc-provider, and an MCP server behind it that checks the issuer's tokens.
// Every login is granted at once. `GET /grants` lists the grant types of the tokens issued so far.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { createRemoteJWKSet, jwtVerify } from "jose";
import Provider from "oidc-provider";

async function listen() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  return [server, `http://127.0.0.1:${server.address().port}`];
}

const [issuerServer, issuer] = await listen();
const [mcpServer, origin] = await listen();
const resource = `${origin}/mcp`;
const provider = new Provider(issuer, {
  scopes: ["openid", "offline_access", "tides"],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope: "tides", accessTokenFormat: "jwt" }) },
  },
});
const grants = [];
provider.on("grant.success", (context) => grants.push(context.oidc.params.grant_type));

issuerServer.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "tester", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "tides");
  const result = { login: { accountId: "tester" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});

const keys = createRemoteJWKSet(new URL(`${issuer}/jwks`));
const withdrawn = new Set();
mcpServer.on("request", async (request, response) => {
  const reply = (status, body, headers) =>
    response.writeHead(status, { "Content-Type": "application/json", ...headers }).end(JSON.stringify(body));
  if (request.url === "/grants") return reply(200, grants);
  if (request.url.startsWith("/.well-known/")) {
    return reply(200, { resource, authorization_servers: [issuer], scopes_supported: ["tides"] });
  }
  const token = request.headers.authorization?.slice("Bearer ".length) ?? "";
  const verified = await jwtVerify(token, keys, { issuer, audience: resource }).catch(() => undefined);
  if (!verified || withdrawn.has(token)) {
    const metadata = `${origin}/.well-known/oauth-protected-resource/mcp`;
    return reply(401, {}, { "WWW-Authenticate": `Bearer resource_metadata="${metadata}"` });
  }
  if (request.method !== "POST") return reply(405, {});
  const { id, method } = await json(request);
  // A token is good for one call, so each further call needs a refresh.
  if (method === "tools/call") withdrawn.add(token);
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: `${verified.payload.sub} ${verified.payload.scope}` }] },
  }[method];
  reply(result ? 200 : id === undefined ? 202 : 400, result ? { jsonrpc: "2.0", id, result } : {});
});
console.error(`listening at ${resource}`);
