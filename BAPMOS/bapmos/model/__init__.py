"""SAM, the locator, and the site model that stores what they learned."""
