// The SDK clients (sdk.ts) and the browser (browser.ts) are slow to load, so tests import them directly.
export { connectAgent, ERAS, type Agent, type Answer, type Era } from "./agent.ts";
export { onStop, scratchFolder } from "./cleanup.ts";
export { sharedGateway, startGateway, type Gateway } from "./gateway.ts";
export { readText, serve, sendJson } from "./http.ts";
export { startIssuer } from "./issuer.ts";
export { denialOf } from "./outcome.ts";
export { supportDesk } from "./scenario.ts";
export { DESK_TOOLS, tool } from "./upstream-methods.ts";
export { startUpstream, type Upstream } from "./upstream.ts";
