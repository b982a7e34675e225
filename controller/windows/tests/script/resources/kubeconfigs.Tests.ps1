# The kubelet writes its kubeconfig as YAML.
It 'stops the node, and replaces only the URL' {
    New-TakenHost
    Sync-Service (New-State).services[0] @{}
    Start-OwnService 'kubelet'
    Write-File 'C:\pki\kubeconfig' "server: https://old:6443`nuser: a"
    $server = @{ url = 'https://new:443'; kubeconfigs = 'C:\pki\kubeconfig', 'C:\pki\none' }
    Sync-KubeconfigServer $server
    Assert-Equal @("server: https://new:443`nuser: a", 'Stopped') @((Read-Text 'C:\pki\kubeconfig'), $Fake.Services.kubelet.State)
    Assert-AtRest { Sync-KubeconfigServer $server }
}
