import type { Routes } from "../../api/routes.ts";
import { pageRouter } from "../layout.tsx";
import { addServer } from "./add-server.ts";
import { auditPage } from "./audit.tsx";
import { asOperator, CONSOLE, type Desk } from "./desk.tsx";
import { explainPage } from "./explain.tsx";
import { createTenant, createToken, tenantsPage, tokensPage } from "./fleet-pages.tsx";
import { createKey, keysPage } from "./keys.tsx";
import { previewPage, revokeNow } from "./kill-switch.tsx";
import { overviewPage } from "./overview.tsx";
import { liftNow, receiptPage, revocationsPage } from "./revocations.tsx";
import { serverPage } from "./server.tsx";
import { approvalPage, approvalsPage, configPage } from "./tenant-pages.tsx";

type Pages = Record<`${"GET" | "POST"} ${string}`, (desk: Desk) => Promise<Response>>;

/** A button that makes one request, and then shows the page that is so many steps up from its own path. */
function button(
  name: keyof Routes,
  stepsUp: number,
  bodyOf?: (desk: Desk) => object,
): (desk: Desk) => Promise<Response> {
  return async (desk) => {
    await desk.ask(name, { body: bodyOf?.(desk) });
    return desk.c.redirect(new URL(desk.c.req.url).pathname.split("/").slice(0, -stepsUp).join("/"), 303);
  };
}

const EITHER: Pages = {
  "GET /revoke": previewPage,
  "POST /revoke": revokeNow,
  "GET /revocations": revocationsPage,
  "GET /revocations/:id": receiptPage,
  "POST /revocations/:id/lift": liftNow,
  "GET /audit": auditPage,
};

const FLEET: Pages = {
  ...EITHER,
  "GET ": tenantsPage,
  "POST /tenants": createTenant,
  "GET /tokens": tokensPage,
  "POST /tokens": createToken,
  "POST /tokens/:id/delete": button("deleteToken", 2),
};

const TENANT: Pages = {
  ...EITHER,
  "GET ": overviewPage,
  "POST /servers": addServer,
  "GET /servers/:server": serverPage,
  "POST /servers/:server/refresh": button("refreshServer", 1),
  "POST /servers/:server/accept": button("acceptDefinitions", 1, ({ form }) => ({ digests: [form.digest] })),
  "GET /approvals": approvalsPage,
  "GET /approvals/:id": approvalPage,
  "POST /approvals/:id/approve": button("approve", 1),
  "POST /approvals/:id/deny": button("deny", 1),
  "GET /keys": keysPage,
  "POST /keys": createKey,
  "POST /keys/:id/delete": button("deleteKey", 2),
  "GET /explain": explainPage,
  "POST /explain": explainPage,
  "GET /config": configPage,
  "GET /audit/export": ({ ask, form }) => ask("auditExport", { query: form }),
};

export const consolePages = pageRouter();

for (const [base, pages] of Object.entries({ [CONSOLE]: FLEET, [`${CONSOLE}/t/:tenant`]: TENANT })) {
  for (const [request, handle] of Object.entries(pages)) {
    const [method = "", path = ""] = request.split(" ");
    consolePages.on(method, base + path, asOperator(handle));
  }
}
