// Stands in for each header of operators, rewrites and plugins.
#error "lite runs dumped graphs and cannot build or rewrite them. Change the graph in MegEngine and dump it again."
