"""Hardware in the loop: protocols, safety and the virtual rig."""
