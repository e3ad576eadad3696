export const fleetRoutes = {};
