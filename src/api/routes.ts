import { auditRoutes } from "./audit-routes.ts";
import { connectionRoutes } from "./connection-routes.ts";
import { consoleRoutes } from "./console-routes.ts";
import { fleetRoutes } from "./fleet-routes.ts";
import { policyRoutes } from "./policy-routes.ts";
import { revocationRoutes } from "./revocation-routes.ts";
import { tenantRoutes } from "./tenant-routes.ts";

/** The whole operator API, by operation name. */
export const routes = {
  ...tenantRoutes,
  ...revocationRoutes,
  ...policyRoutes,
  ...auditRoutes,
  ...connectionRoutes,
  ...consoleRoutes,
  ...fleetRoutes,
};

export type Routes = typeof routes;
