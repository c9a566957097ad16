"""Which kind of prompt each organ trains with: bandits and fixed schedules."""
