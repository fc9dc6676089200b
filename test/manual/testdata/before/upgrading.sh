# The commands need a hub.
taskhub hub create
