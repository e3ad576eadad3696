import { auditRoutes } from "./audit-routes.ts";
import { connectionRoutes } from "./connection-routes.ts";
import { consoleRoutes } from "./console-routes.ts";
import { fleetRoutes } from "./fleet-routes.ts";
import { openApiRoute } from "./openapi.ts";
import { policyRoutes } from "./policy-routes.ts";
import { revocationRoutes } from "./revocation-routes.ts";
import { tenantRoutes } from "./tenant-routes.ts";

const described = {
  ...tenantRoutes,
  ...revocationRoutes,
  ...policyRoutes,
  ...auditRoutes,
  ...connectionRoutes,
  ...consoleRoutes,
  ...fleetRoutes,
};

/** The whole operator API, by operation name. */
export const routes = { ...described, openApi: openApiRoute(described) };

export type Routes = typeof routes;
