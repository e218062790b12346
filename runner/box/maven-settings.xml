<!-- Stands in for the settings of a Maven installation, where people keep passwords. -->
<settings/>
