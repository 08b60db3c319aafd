"""Force laws that stand in for hydraulic actuators: fitted on a one-dimensional rig, then put into a machine."""
